"""From bytes to text, links, sitemaps and fields."""
