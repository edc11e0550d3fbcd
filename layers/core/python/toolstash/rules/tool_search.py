"""Finding tools by words: BM25 over their names, descriptions and parameters."""

import re
from collections.abc import Iterator, Mapping

import tantivy
from tantivy import Filter, Occur, Query

from toolstash.definitions.models import Tool
from toolstash.definitions.subschemas import subschemas

# A request is often a whole question. Its small words are rare in descriptions, so they would weigh most.
_SMALL_WORDS = (
    "i me my we our us you your he his she her them its am were been do does did have has had "
    "can could would should please want need like what which who how some any also just so about"
)
_ANALYZER = (
    tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    .filter(Filter.remove_long(60))
    .filter(Filter.lowercase())
    .filter(Filter.ascii_fold())
    .filter(Filter.stopword("english"))
    .filter(Filter.custom_stopword(_SMALL_WORDS.split()))
    .filter(Filter.stemmer("english"))
    .build()
)
_BEFORE_INNER_WORD = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# A long text counts for less, so name and description also count by themselves, whatever the parameters.
_WEIGHTS = {"whole": 1.0, "heading": 0.5}
# Below a tool's own parameters lie shared schemas, which say little about any one tool.
_DEEPEST_PLACE = 4
# The least that tantivy takes.
_WRITER_BYTES = 15_000_000


class ToolIndex:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        fields = tantivy.SchemaBuilder()
        for field in _WEIGHTS:
            fields.add_text_field(field, tokenizer_name="english", index_option="freq")
        fields.add_text_field("name", stored=True, tokenizer_name="raw")
        self._schema = fields.build()
        index = tantivy.Index(self._schema)
        index.register_tokenizer("english", _ANALYZER)
        writer = index.writer(_WRITER_BYTES, num_threads=1)
        for name, tool in tools.items():
            heading = f"{name} {tool.description}"
            whole = " ".join([name, heading, *_texts_of_parameters(tool)])
            writer.add_document(tantivy.Document(name=name, heading=_spaced(heading), whole=_spaced(whole)))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
        self._searcher = index.searcher()
        self._names = list(tools)

    def ranked(self, query: str) -> Iterator[str]:
        """The tool that the query names, and then all that share a word with it, the best first."""
        named = [name for name in self._names if name.casefold() == query.strip().casefold()]
        yield from sorted(named, key=lambda name: name != query.strip())
        # Terms, and not tantivy's query language: what a model writes is only ever words.
        words = dict.fromkeys(_ANALYZER.analyze(_spaced(query)))
        terms = [
            (Occur.Should, Query.boost_query(Query.term_query(self._schema, field, word, "freq"), weight))
            for word in words
            for field, weight in _WEIGHTS.items()
        ]
        for _, address in self._searcher.search(Query.boolean_query(terms), len(self._names) + 1).hits:
            [name] = self._searcher.doc(address)["name"]
            if name not in named:
                yield name


def _texts_of_parameters(tool: Tool) -> Iterator[str]:
    for place, schema in subschemas(tool.schema_of_arguments):
        if len(place) <= _DEEPEST_PLACE and place[:1] not in (("$defs",), ("definitions",)):
            yield from schema.get("properties", ())
            yield str(schema.get("description", ""))
            yield from map(str, schema.get("enum", ()))


def _spaced(text: str) -> str:
    """`listHTTPRoutes` is three words."""
    return _BEFORE_INNER_WORD.sub(" ", text)
