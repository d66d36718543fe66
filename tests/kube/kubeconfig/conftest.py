from tests.support.kubeconfigs import scene_fixture

__all__ = ["scene_fixture"]
