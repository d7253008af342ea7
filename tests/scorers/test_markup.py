import pytest

from scorers.reviews.read_markup import read_marks


@pytest.mark.parametrize(
    ("markup", "written", "read"),
    [
        ("reddit", ">!he dies!<", "he dies"),
        ("reddit", "&gt;!he dies!&lt;", "he dies"),
        ("reddit", ">! he\n\ndies !<", "he dies"),
        ("reddit", "[he [Tom] dies](/spoiler)", "he [Tom] dies"),
        ("reddit", '[Spoiler](#s "he (Tom) dies")', "he (Tom) dies"),
        ("reddit", '[book 2](/s"he dies")', "he dies"),
        ("discord", "||he dies|||", "he dies|"),
        ("goodreads", "<spoiler>he dies</spoiler>", "he dies"),
        ("goodreads", "(view spoiler)[he [Tom] dies (hide spoiler)]", "he [Tom] dies"),
        ("bbcode", "[SPOILER=end]he [spoiler]really[/spoiler] dies[/Spoiler]", "he really dies"),
        ("html", '<span class="spoiler">he &amp; she</span>', "he & she"),
    ],
)
def test_a_mark_hides_exactly_itself(markup, written, read):
    text = f"So {written} then."
    for dialect in markup, None:
        marked = read_marks(text, dialect)
        assert marked.hidden == [(3, 3 + len(written))]
        assert " ".join(marked.plain.text.split()) == f"So {read} then."
    assert read_marks(text, "none").hidden == []


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("a [spoiler]b\n\nc", "[spoiler]b\n\nc"),
        ("a (view spoiler)[b] c", "(view spoiler)[b] c"),
        ("a >!b\nc\n\nd", ">!b\nc"),
        ("a ** spoiler alert ** b", "a ** spoiler alert ** b"),
    ],
)
def test_an_open_mark_hides_what_follows(text, hidden):
    assert [text[a:b] for a, b in read_marks(text).hidden] == [hidden]


@pytest.mark.parametrize("text", ["<b>wow</b>! Yes", "a || b", "[sub](/r/books)", "a[/spoiler]"])
def test_look_alikes_hide_nothing(text):
    assert read_marks(text).hidden == []
