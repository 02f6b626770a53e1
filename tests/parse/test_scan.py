"""Reading a page without a tree gives just what lxml's tree gives."""

import gzip
import random

from everypage.model.job import Job
from everypage.parse.document import read_document
from everypage.parse.scan import scan
from tests.support.conformance import CORPUS, expected

JOB = Job(name="scan")
FACTS = ("title", "base_url", "references", "links", "malformed", "canonical")
FACTS += ("nofollow", "noindex", "needs_javascript")

TAGS = """html head body title svg math template script style textarea noscript noframes noembed
iframe xmp plaintext frameset table tr td select option p div b a form foreignObject br""".split()  # noqa: SIM905
ELEMENTS = [
    *("<a href=@>", "<A HREF=@ href=/second>", "<a href>", "<a/href=@/>", "<a\nid='>' href = @>"),
    *("<area href=@>", "<frame src=@>", "<iframe src=@></iframe>", "<iframe src></iframe>"),
    *("<base href=@>", "<base target=x>", "<link rel=canonical href=@>", "<link rel=PREV href=@>"),
    *("<link rel='x next' href=@>", "<link rel=alternate hreflang=de href=@>"),
    *("<meta name=robots content=noindex>", "<META NAME=' everypage' content=nofollow />"),
    *("<meta http-equiv=refresh content='0;url=/r'>", "<title>@</title>", "<title> a\n<b>@"),
    *("<meta name='&#82;obots' content=none>", "<meta name=other content=none>"),
    "<meta http-equiv=' REFRESH' content='0;url=/s'>",
]
VALUES = ["/p#", "'q #'", '"?a=#&amp;b&copy=1&copy"', "é#", '""', '" /s\r\n#\t"', "&#x2f;#&#0;"]
VALUES += ["'&notit;&#128;&#xD800;#'", "http://[#", "\ufeff#", "'\f#\x01\r'", "&lt#&amp"]
VALUES += ["'\udce2\udc82#\udcf0'", "\udcc3", "\udced\udca0\udc80#\udcff"]  # not UTF-8
DEBRIS = ["<!--", "-->", "--!>", "<!-->", "<![CDATA[", "]]>", "<?x", "<!DOCTYPE html>", "<", ">"]
DEBRIS += ["</", "'", '"', "<a href='", "<a ", "text", " ", "\r", "&", "\ufeff", "<a:b>", "<é>"]


def pieces(rng):
    def piece():
        kind = rng.random()
        if kind < 0.5:
            value = rng.choice(VALUES).replace("#'", f"{rng.randrange(99)}'")
            return rng.choice(ELEMENTS).replace("@", value)
        if kind < 0.85:
            return rng.choice(["<{}>", "<{}>", "</{}>", "</{} x>", "<{}/>"]).format(
                rng.choice(TAGS)
            )
        return rng.choice(DEBRIS) if kind < 0.998 else "\0"

    return [piece() for _ in range(rng.randint(1, 25))]


def facts(body, needs_tree):
    headers = {"content-type": "text/html; charset=utf-8"}
    url = "http://site.test/a/b"
    document = read_document(url, body, headers, JOB, sitemap=False, needs_tree=needs_tree)
    return {name: getattr(document, name) for name in FACTS}


def assert_read_alike(bodies, least_share_scanned):
    for body in bodies:
        assert facts(body, needs_tree=False) == facts(body, needs_tree=True), body[:2000]
    assert sum(
        scan(body, JOB.user_agent) is not None for body in bodies
    ) >= least_share_scanned * len(bodies)


def test_generated_markup_reads_alike():
    rng = random.Random(0)
    pages = ("".join(pieces(rng)) for _ in range(2000))
    assert_read_alike([page.encode(errors="surrogateescape") for page in pages], 0.5)


def test_real_pages_read_alike():
    expected("articles")  # skips without the corpus
    files = (CORPUS / "articles/pages").iterdir()
    assert_read_alike([gzip.decompress(file.read_bytes()) for file in files], 0.8)


def test_a_page_that_could_take_quadratic_time_is_left_to_the_tree():
    assert scan(b"<b>" * 20_000 + b"<title>x</title>" * 20_000, JOB.user_agent) is None


def test_links_after_the_end_of_the_page_keep_their_order():
    body = b"<body><a href=1></a></body><a href=2></a></html><a href=3>"
    assert facts(body, needs_tree=True)["references"] == ["1", "2", "3"]


def test_the_tree_is_built_only_when_it_is_asked_for():
    body = b"<title>T</title><h1>Name</h1>" + b"".join(b"<a href=/%d>x</a>" % n for n in range(9))
    document = read_document("http://site.test/", body, {}, JOB, sitemap=False, needs_tree=False)
    assert (document.title, len(document.links), "tree" in vars(document)) == ("T", 9, False)
    assert document.tree.findtext(".//h1") == "Name"
