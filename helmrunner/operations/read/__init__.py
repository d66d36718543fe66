"""Operations that read a release and change nothing."""
