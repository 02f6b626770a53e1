import pytest

from everypage.model.errors import BadInput
from everypage.model.proxy import Proxy, parse_proxy


@pytest.mark.parametrize("password", ["hunter2", "1234", "p@ss", "a:b", "50%25", "a/b#c?"])
@pytest.mark.parametrize(
    "spelling",
    ["p.example:80:bob:{}", "bob:{}@P.example:80", "p.example:80@bob:{}", "bob:{}:p.example:80"],
)
def test_vendors_spellings_give_one_proxy(spelling, password):
    proxy = parse_proxy(spelling.format(password))
    assert proxy == parse_proxy(proxy.url) == Proxy("http", "p.example", 80, "bob", password)
    assert proxy.label == "http://bob:***@p.example:80"
    assert password not in repr(proxy)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("10.0.0.1:3128", "http://10.0.0.1:3128"),
        ("[::1]:3128:bob:pw", "http://bob:pw@[::1]:3128"),
        ("SOCKS5://p.example", "socks5://p.example:1080"),
        ("socks5h://p.example:9:bob:pw", "socks5h://bob:pw@p.example:9"),
        ("https://bob:p%40ss@p.example:8443/", "https://bob:p%40ss@p.example:8443"),
    ],
)
def test_proxy_has_one_url(text, url):
    assert parse_proxy(text).url == url


def test_api_key_in_place_of_a_user_is_masked():
    assert parse_proxy("http://secretkey:@p.example:80").label == "http://***@p.example:80"


def test_sessions_named_in_the_password_are_different_proxies():
    assert parse_proxy("p.example:80:bob:pw-1").id != parse_proxy("p.example:80:bob:pw-2").id


@pytest.mark.parametrize(
    "text",
    ["", "hunter2", "p.example:99999:bob:hunter2", "ftp://bob:hunter2@p.example:1", "bob:hunter2"],
)
def test_mistake_is_refused_without_being_repeated(text):
    with pytest.raises(BadInput) as caught:
        parse_proxy(text)
    assert "hunter2" not in str(caught.value)
