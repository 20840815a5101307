import pytest

from taskloom import NotFoundError
from taskloom_core.memory.search import Index, has_model

TEXTS = [
    "The deploy failed because the certificates had expired.",
    "Call parseHTTPResponse before retry_with_backoff.",
    "Le café de Zoë est à Besançon.",
    "東京でデータベースを移行した",
    "我们选择了数据库",
    "Who are you and what do you do?",
    "The cat is asleep on the sofa.",
]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("why is deploying failing? expiring certificate", 1),
        ("parse http response", 2),
        ("parsehttpresponse", 2),
        ("retryWithBackoff", 2),
        ("BESANCON cafe\u0301", 3),
        ("データベース", 4),
        ("数据库", 5),
        ("who are you", 6),
    ],
)
def test_words_find_stems_identifiers_accents_and_cjk(tasks, query, best):
    for text in TEXTS:
        tasks.memories.add(text)
    assert Index(tasks.engine, by_meaning=False).search(query, 1, []) == [best]


def test_tags_narrow_a_list_and_a_search(tasks):
    for tags in (["a"], ["a", "b"], ["b"], ["a", "b"], ["a", "b"]):
        tasks.memories.add("the same words", tags=tags)
    tasks.memories.update("m5", tags=[])
    first, cursor = tasks.memories.page(["b", "a"], 1)
    second, end = tasks.memories.page(["b", "a"], 1, cursor)
    assert ([memory.id for memory in first + second], end) == (["m4", "m2"], None)
    assert {memory.id for memory in tasks.memories.search("word", tags=["a", "b"])} == {"m2", "m4"}
    assert Index(tasks.engine, by_meaning=False).search("?! absent", 5, []) == []
    tasks.memories.delete("m4")
    with pytest.raises(NotFoundError):
        tasks.memories.get("m4")
    assert tasks.memories.count() == 4


def test_the_semantic_extra_finds_a_meaning_with_no_word_in_common(tasks):
    if not has_model():
        pytest.skip("the semantic extra is not installed, or its model can't be fetched")
    for text in TEXTS:
        tasks.memories.add(text)
    assert Index(tasks.engine, by_meaning=False).search("kitten napping", 1, []) == []
    assert [memory.id for memory in tasks.memories.search("kitten napping", 1)] == ["m7"]
    assert Index(tasks.engine, by_meaning=True).search("kitten napping", 1, []) == [7]  # from the stored vectors
