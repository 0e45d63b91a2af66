from preprocess.download.install import download

__all__ = ["download"]
