"""Credentials from AWS, Azure and Google Cloud, through their own SDKs."""
