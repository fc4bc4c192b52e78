import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import kneighbors_graph

from featurenet_dist.report import write_report
from featurenet_dist.settings import Settings


@pytest.fixture(scope="session")
def digits():
    """300 digits, with features and a graph that owe nothing to FeatureNet."""
    X, labels = (part[:300] for part in load_digits(return_X_y=True))
    graph = kneighbors_graph(X, 7)
    features = PCA(8, svd_solver="full").fit_transform(X)
    return SimpleNamespace(X=X, labels=labels, features=features, graph=sp.csr_array(graph.maximum(graph.T)))


@pytest.fixture(scope="session")
def ring():
    def ring(n):
        forward = sp.csr_array((np.ones(n, np.float32), (np.arange(n), (np.arange(n) + 1) % n)), shape=(n, n))
        return forward.maximum(forward.T) if n > 1 else sp.csr_array((1, 1), dtype=np.float32)

    return ring


@pytest.fixture
def report(tmp_path, digits):
    """Write a report of the digits, with any argument replaced."""

    def report(**changes):
        path = tmp_path / "report.html"
        arguments = {"features": digits.features, "graph": digits.graph, "settings": Settings(n_jobs=1)}
        summary = write_report(path, **arguments | changes)
        return SimpleNamespace(path=path, summary=summary, html=path.read_text(encoding="utf-8"))

    return report


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("there is no Chromium on PATH")
    # No host name resolves, so even the browser's own services stay on this machine.
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, request):
    """Open a report. The test fails if the page asks for any other address, or logs an error or a blocked request."""
    device = getattr(request, "param", {"viewport": {"width": 1200, "height": 900}})
    page, trouble, opened = browser.new_page(**device), [], set()
    page.on("request", lambda request: request.url in opened or request.url[:5] == "data:" or trouble.append(request))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))

    def visit(path):
        opened.add(path.as_uri())
        page.goto(path.as_uri())
        return page

    visit.trouble = trouble
    yield visit
    page.close()
    assert not trouble
