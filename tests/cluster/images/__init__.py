"""The product's images, and the images that tests run programs in."""

from tests.cluster.commands import ClusterDownError


def image_for(name: str) -> str:
    """The reference of a test image, which is on the node once this returns.

    For the names, see `workloads.py`.
    """
    # Imported here because the backends import this package.
    from tests.cluster.backends import started_backend
    from tests.cluster.images.workloads import workload_image

    backend = started_backend()
    if backend is None:
        raise ClusterDownError
    recipe = workload_image(name, pull=backend.pulls_base_images)
    backend.load(recipe)
    return recipe.reference
