"""Web search, crawling and the user's own browser."""
