"""Single sign-on by OpenID Connect. The API server need not trust the provider."""
