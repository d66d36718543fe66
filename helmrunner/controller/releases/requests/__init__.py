"""Requests and holds, which users set as annotations."""
