"""Each suite measures one thing and writes its page. Its docstring is the method, and heads that page."""
