"""BM25 over memories, with English stemming."""

import re

import tantivy

from taskloom_core.model.text_folding import without_accents

_CJK = "\u1100-\u11ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\u0e00-\u0e7f"
_UNSPACED = re.compile(f"[{_CJK}]+")
_IDENTIFIER = re.compile(r"\b\w*?(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|[^\W_]_+[^\W_])\w{0,80}")
_PARTS = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
# With the library's own list, which lacks the words that questions are made of.
_ASKING = """what when where who whom which why how did do does has have had was were been would could should can
her his their she he him them i you me my your we our about from"""


def _analyzer(*, for_queries: bool) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    filters = [tantivy.Filter.remove_long(200), tantivy.Filter.lowercase(), tantivy.Filter.ascii_fold()]
    if for_queries:
        filters += [tantivy.Filter.stopword("english"), tantivy.Filter.custom_stopword(_ASKING.split())]
    for one in (*filters, tantivy.Filter.stemmer("english")):
        builder = builder.filter(one)
    return builder.build()


def _spread(run: re.Match[str]) -> str:
    """Scripts with no spaces are matched by characters and pairs of them."""
    return f" {' '.join(run[0])} {' '.join(run[0][i : i + 2] for i in range(len(run[0]) - 1))} "


def _prepare(text: str) -> str:
    """An identifier counts both whole and in its parts, however it is cased."""
    if not text.isascii():
        text = _UNSPACED.sub(_spread, without_accents(text))
    return _IDENTIFIER.sub(lambda name: f"{name[0].replace('_', '')} {' '.join(_PARTS.findall(name[0]))}", text)


class Words:
    def __init__(self) -> None:
        fields = tantivy.SchemaBuilder()
        fields.add_text_field("text", tokenizer_name="words", index_option="freq")
        fields.add_text_field("tag", tokenizer_name="raw", index_option="basic")
        fields.add_integer_field("number", indexed=True, fast=True)
        self._schema = fields.build()
        self._every_word, self._telling_words = _analyzer(for_queries=False), _analyzer(for_queries=True)
        self._index = tantivy.Index(self._schema)
        self._index.register_tokenizer("words", self._every_word)
        self._index.config_reader("manual")
        self._writer = self._index.writer(32_000_000, 1)

    def remove(self, number: int) -> None:
        self._writer.delete_documents_by_term("number", number)

    def add(self, number: int, text: str, tags: list[str]) -> None:
        self._writer.add_document(tantivy.Document(number=number, text=_prepare(f"{text}\n{' '.join(tags)}"), tag=tags))

    def commit(self) -> None:
        self._writer.commit()
        self._index.reload()

    def scores(self, query: str, most: int, tags: list[str]) -> dict[int, float]:
        """The best matches' scores by number, best first."""
        text = _prepare(query)
        terms = dict.fromkeys(self._telling_words.analyze(text) or self._every_word.analyze(text))
        wanted = tantivy.Query.boolean_query(
            [(tantivy.Occur.Should, tantivy.Query.term_query(self._schema, "text", term, "freq")) for term in terms]
        )
        if tags:
            tagged = [
                tantivy.Query.const_score_query(tantivy.Query.term_query(self._schema, "tag", tag, "basic"), 0)
                for tag in tags
            ]
            wanted = tantivy.Query.boolean_query([(tantivy.Occur.Must, one) for one in (wanted, *tagged)])
        searcher = self._index.searcher()
        hits = searcher.search(wanted, most, count=False).hits
        numbers = searcher.fast_field_values("number", [address for _, address in hits])
        return {int(number or 0): score for number, (score, _) in zip(numbers, hits, strict=True)}
