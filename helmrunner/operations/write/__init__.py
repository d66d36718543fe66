"""Operations that change a HelmRelease, or ask the controller to act on it."""
