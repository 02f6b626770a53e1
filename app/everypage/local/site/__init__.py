"""A local website that misbehaves on request and logs every visit, for the tests and `demo`."""

from everypage.local.site.reply import Reply, html_page
from everypage.local.site.site import Site
from everypage.local.site.visit import Visit

__all__ = ["Reply", "Site", "Visit", "html_page"]
