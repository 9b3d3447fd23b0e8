"""Sending folds, tuning and ensemble members to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

lazy from distributed import Client
lazy from joblib import parallel_config

from symml.errors import ModelError
lazy from symml.experiments.dask_monitor import MonitoredBackend

CLUSTER_TIMEOUT = 10  # seconds to wait for the scheduler, and for a worker whenever there is none


@contextmanager
def on_cluster(address: str | None, timeout: float = CLUSTER_TIMEOUT) -> Iterator[None]:
    """Run the parallel work of a `with` block on a Dask cluster.

    Parameters
    ----------
    address : str or None
        The scheduler's address, or None to run locally. A `tls://` address uses the certificates
        in Dask's configuration.
    timeout : float, default=10
        Seconds to wait for the scheduler, and for a worker whenever the cluster has none.

    Raises
    ------
    ModelError
        If Dask is not installed, the scheduler is unreachable, the timeout expires, or symml is
        not installed for the scheduler or a worker.

    Examples
    --------
    >>> import symml
    >>> X, y = {"width": [1, 2, 8, 9] * 10}, ["small", "small", "large", "large"] * 10
    >>> with on_cluster(None):  # or "tcp://127.0.0.1:8786"
    ...     symml.cross_validate("tree", X, y, cv=5).score
    1.0
    """
    if address is None:
        yield
        return
    if not find_spec("distributed"):
        raise ModelError("a cluster needs Dask", fix='pip install "symml[dask]"')
    if not address.strip():  # Dask would start a cluster of its own
        raise ModelError("the cluster's address is empty", fix="give one, as tcp://127.0.0.1:8786")
    try:
        client = Client(address, timeout=timeout)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        fix = "run `dask scheduler --host 127.0.0.1`, and give the address that it prints"
        raise ModelError(f"cannot reach a Dask scheduler at {address}: {error}", fix=fix) from None
    with client:
        backend = MonitoredBackend(client, address, timeout)
        backend.check_cluster()
        with parallel_config(backend):
            yield
