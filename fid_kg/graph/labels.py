"""Labels for ids that come without one."""

from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from fid_kg.graph.strings import text_array

_URI = r"^<?[A-Za-z][A-Za-z0-9+.-]*://\S+$|^<[^<>\s]*:[^<>\s]+>$"
# The last part of a URI, except that Wikipedia's titles may hold slashes themselves ("AC/DC").
_LOCAL_NAME = (
    r"^<?(?:[^#]*#|[^/]*//[^/]*(?:dbpedia\.org/resource|wikipedia\.org/wiki)/|.*/|.*:)(?P<name>.*?[^/>])/?>?$"
)
_CONCEPT = r"^/(?:c/[a-z-]+|r(?:/dbpedia)?)/(?P<name>[^/]+)"


def default_labels(ids: pa.Array, *, keep_underscores: bool = False) -> pa.Array:
    """A name stays as it was written. A URI, or one of ConceptNet's paths, gives its last part."""
    labels = ids
    for is_match, pattern in ((_URI, _LOCAL_NAME), (_CONCEPT, _CONCEPT)):
        chosen = pc.match_substring_regex(ids, is_match)
        if chosen.true_count:
            written = ids.filter(chosen)
            names = _unescaped(pc.struct_field(pc.extract_regex(written, pattern), "name"))
            if not keep_underscores:
                names = pc.utf8_trim_whitespace(pc.replace_substring(names, "_", " "))
            names = pc.if_else(pc.not_equal(names, "").fill_null(False), names, written)
            labels = pc.replace_with_mask(labels, chosen, names)
    return labels


def _unescaped(names: pa.Array) -> pa.Array:
    escaped = pc.match_substring(names, "%").fill_null(False)
    return pc.replace_with_mask(names, escaped, text_array(map(unquote, names.filter(escaped).to_pylist())))
