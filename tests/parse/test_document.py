import base64
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from w3lib.encoding import resolve_encoding

from everypage.model.job import Job
from everypage.model.url import BadUrl, canonical
from everypage.parse.document import UnreadableBody, read_document
from everypage.parse.links import LinkResolver
from everypage.parse.text import encoding_of
from tests.support.conformance import expected

SITE = "http://a.test"
URL = f"{SITE}/dir/page?x=1"
JOB = Job(name="test")


def read(body, content_type="text/html", headers=None):
    body = body.encode() if isinstance(body, str) else body
    headers = {"content-type": content_type, **(headers or {})}
    return read_document(URL, body, headers, JOB, sitemap=False)


def paths(document):
    return [link.removeprefix(SITE) for link in document.links]


def test_links_are_canonical_unique_and_in_order():
    document = read(
        """<meta http-equiv=Refresh content="0; URL='/next'"><base href="../other/">
        <link rel=canonical href=real><a href=one#a></a><a href="http://[bad"></a>
        <a href="mailto:a@a.test"></a><a href="one?utm_source=x"></a><area href=/map>
        <iframe src=/inner></iframe><frame src=/frame><img src=/picture>
        <script>"<a href=/script>"</script><!-- <a href=/comment> -->"""
    )
    assert paths(document) == ["/next", "/other/one", "/map", "/inner", "/frame"]
    assert (document.base_url, document.canonical) == (f"{SITE}/other/", f"{SITE}/other/real")


@pytest.mark.parametrize(
    "obstacle",
    [b"\0", b"\x81\xff", b"<div>" * 300, b"<font>" * 6000, b"</body></html>", b"x" * 10_100_000],
    ids=["nul", "invalid", "deep", "deeper", "after_end", "huge_text"],
)
@pytest.mark.parametrize("charset", ["utf-8", "shift_jis"])
def test_nothing_hides_later_links_or_text(obstacle, charset):
    body = b"<a href=/1>a</a>" + obstacle + b" <a href='/2?a&amp;b'>the &lt;end</a>"
    document = read(body, f"text/html; charset={charset}")
    assert paths(document) == ["/1", "/2?a&b"]
    assert document.visible_text().endswith("the <end")


def test_a_huge_base_is_refused_before_it_is_copied_into_every_link():
    with pytest.raises(UnreadableBody, match="base URL"):
        read(f"<base href=/{'x' * 100_000}/>" + "<a href=1></a>" * 2000)


def test_a_thread_reads_the_text_of_the_deepest_tree_that_the_parser_builds():
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(read("<div>" * 2040 + "deep").visible_text).result() == "deep"


def test_a_page_beyond_the_parsers_limits_keeps_its_elements():
    crowded = "<p " + " ".join(f"a{number}=1" for number in range(40_000)) + ">"
    unspaced = "<p x=it's " + "".join(f'a{number}=""' for number in range(40_000)) + ">"
    rest = "<h1>Name</h1><script>a<b>'<a href=/no>'</script><a title='>' href=/1>x</a>"
    for start in (crowded, unspaced, "<div>" * 5000 + "</b>" * 5000):
        document = read(start + rest)
        assert (paths(document), document.visible_text()) == (["/1"], "Name x")
        assert document.tree.findtext(".//h1") == "Name"
        assert max(len(element.attrib) for element in document.tree.iter()) <= 500


@pytest.mark.parametrize(
    ("title", "charset"), [("中文标题", "gbk"), ("日本語", "shift_jis"), ("Мир", "windows-1251")]
)
def test_the_bom_beats_the_header_which_beats_meta(title, charset):
    page = f"<meta charset={charset}><title>{title}</title>"
    assert read(page.encode(charset)).title == title
    assert read(page.encode(), "text/html; charset=utf-8").title == title
    assert read(page.encode("utf-16"), f"text/html; charset={charset}").text == page


def test_a_query_is_sent_in_the_encoding_of_its_page():
    page = "<meta charset=windows-1251><a href='/я?q=я'>".encode("cp1251")
    assert paths(read(page)) == ["/%D1%8F?q=%FF"]


def test_every_encoding_case_is_detected():
    for case in expected("encoding"):
        body = base64.b64decode(case["html_b64"])
        assert encoding_of(URL, body, "text/html") == resolve_encoding(case["encoding"]), body


def test_titles_are_clean_and_short():
    assert read("<svg><title>icon</title></svg><title> a\n b\x1b\x9b </title>").title == "a b"
    assert len(read(f"<title>{'long ' * 999}</title>").title) <= 1000
    assert read("").title is None


def test_visible_text_keeps_words_whole_and_blocks_apart():
    page = "<title>t</title><p>o<b>n</b>e<!-- c -->!</p><p>two<script>no</script>three<br>four"
    assert read(page).visible_text() == "one! two three four"


@pytest.mark.parametrize(
    ("body", "content_type", "kind"),
    [
        (b"%PDF-1.7 <a href=/x>", "text/html", "other"),
        (b"\x89PNG\r\n<a href=/x>", "", "other"),
        (b"<a href=/x>", "image/png", "other"),
        (b"<svg><a href=/x>", "", "other"),
        (b"<a href=/x>", "text/plain", "text"),
        (b"\n<!DOCTYPE html><a href=/x>", "", "html"),
        (b"<a href=/x>", "nonsense", "html"),
        (b"<a href=/x>", "text/plain, TEXT/HTML", "html"),
        (b"<?xml version='1.0'?><html><a href='/x'/></html>", "application/xml", "html"),
        (b'{"a": 1}', "", "json"),
        (b"[]", "application/ld+json", "json"),
    ],
)
def test_only_html_is_parsed_as_html(body, content_type, kind):
    document = read(body, content_type)
    assert (document.kind, paths(document)) == (kind, ["/x"] if kind == "html" else [])


@pytest.mark.parametrize(
    ("meta", "header", "noindex", "nofollow"),
    [
        ("<meta name=ROBOTS content='NoIndex,follow'>", "", True, False),
        ("<meta name=everypage content=none>", "", True, True),
        ("<meta name=otherbot content=none>", "", False, False),
        ("<meta name=robots content='max-image-preview: none'>", "", False, False),
        ("<meta name=robots content='noindex max-image-preview: none'>", "", True, False),
        ("", "noindex; nofollow", True, True),
        ("", "noindex;max-snippet:20;nofollow;", True, True),
        ("", "nofollow max-image-preview: none", False, True),
        ("", "otherbot: noindex; nofollow", False, False),
        ("", "otherbot: noindex; everypage: nofollow", False, True),
        ("", "otherbot: noindex, nofollow", False, False),
        ("", "otherbot: noindex, EveryPage: nofollow", False, True),
        ("", "unavailable_after: Fri, 25 Jun 2010 15:00:00 GMT, noindex", True, False),
    ],
)
def test_directives_apply_when_they_address_us(meta, header, noindex, nofollow):
    document = read(meta, headers={"x-robots-tag": header})
    assert (document.noindex, document.nofollow) == (noindex, nofollow)


def test_only_a_page_of_nothing_but_script_needs_javascript():
    shell = "<div id=app></div><script src=app.js></script>"
    assert read(f"{shell}<noscript>{'FetchContext it on. ' * 20}<a href=/how></a>").needs_javascript
    assert not read(f"{shell}<a href=/about>About</a>").needs_javascript
    assert not read(shell + "words " * 50).needs_javascript
    assert not read("<p>Short").needs_javascript


ORIGIN_PIECES = ["http://", "http:", "b.test", "http://B.test:80/"]


@settings(derandomize=True, deadline=None, max_examples=2000)
@given(st.lists(st.sampled_from([*"//..aa-~?#:@\\ \t%é;", "../", *ORIGIN_PIECES]), max_size=6))
def test_the_shortcuts_for_links_change_no_result(pieces):
    reference = "".join(pieces)
    try:
        link = canonical(reference, URL)
    except BadUrl:
        link = None
    assert LinkResolver(URL, JOB.drop_params).one(reference) == link


FRAGMENTS = b"""<a href=|<base href=|<meta |charset=|http-equiv=refresh content='0;|"|'|>|</html>
|<title>|<!--|-->|<script>|<?xml |\xef\xbb\xbf|\xff\xfe|\x1f\x8b\x08|\0|&#xD800;|&|http://b.test/
|utf-16|iso-2022-kr|x-user-defined|gbk|?\xe9|<urlset>|<url><loc>|</loc></url>|</urlset>|<![CDATA["""


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from(FRAGMENTS.split(b"|")) | st.binary(max_size=4), max_size=20),
    st.sampled_from(["", "text/html", "text/xml", "text/html;charset=utf-16", ";charset=\udce9"]),
)
def test_any_bytes_give_canonical_links_or_a_named_failure(pieces, content_type):
    try:
        headers = {"content-type": content_type}
        document = read_document(URL, b"".join(pieces), headers, JOB, sitemap=True)
    except UnreadableBody as failure:
        assert failure.reason == "bad_body"
        return
    assert document.links == [canonical(link) for link in document.links]
    assert "\0" not in (document.title or "")
    f"{document.text}{document.visible_text()}".encode()


@pytest.mark.parametrize("charset", ["x-user-defined", "iso-2022-kr", "iso-8859-8-i", "utf-16"])
def test_odd_encodings_do_not_stop_a_page(charset):
    document = read(b"<a href='/?q=\xe9&euro;'>", f"text/html; charset={charset}")
    assert document.kind == "html"
    assert all(link.isascii() for link in document.links)
