from pathlib import Path


def run(name: str, /, *, out: Path, mirror: str | None = None) -> None:
    """Fetch an official data set.

    Parameters
    ----------
    name
        triviaqa, triviaqa-unfiltered, gqa, commonsenseqa, explagraphs, dpr-questions, dpr-nq, dpr-wikipedia,
        wikidata5m or conceptnet.
    out
        The folder to fill. The same command resumes after an interruption.
    mirror
        The address of a folder with copies of the files, to use in place of the official hosts.
    """
    from preprocess.download import download

    for path in download(name, out, mirror=mirror):
        print(path)
