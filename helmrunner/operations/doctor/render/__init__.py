"""`doctor --render`: each release's next upgrade, compared with the manifest that Helm stored."""
