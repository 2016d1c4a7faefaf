"""Each claim's result is computed from the samples, and its verdict follows the rule."""

import math

import pytest

from jumpswitch.analysis.claims import Claim, Finding
from jumpswitch.analysis.testbed import split
from jumpswitch.report import figures
from jumpswitch.studies.paper import promotion
from jumpswitch.studies.paper.findings import evaluate_claim, load_claims


def find_claim(prefix):
    [claim] = (claim for claim in load_claims().claims if claim.text.startswith(prefix))
    return claim


@pytest.mark.parametrize(
    ("prefix", "value", "tolerance", "verdict"),
    [
        ("A retpoline costs", 35, 0.5, "smaller"),
        ("Retpolines slow", 18, 0.8, "reproduced"),
        ("direct-entry saves", 4800 * (1 - 1 / 1.03), 20, "larger"),
        ("+inline gains up to 15%", 14, 0.8, "reproduced"),
        ("+inline leaves no gap", 100 * (1.18 / 1.14 - 1), 0.2, "larger"),
        ("+registration gains up to 9%", 100 * (1.16 / 1.14 - 1), 0.8, "smaller"),
        ("The last step", 100 * (1.18 / 1.17 - 1), 0.8, "reproduced"),
        ("Relearning", 5, 1e-6, "reproduced"),
        ("Over half", 75, 1e-6, "reproduced"),
        ("71% of calls", 60, 1e-6, "smaller"),
        ("One slot", 82, 1e-6, "reproduced"),
        ("Seven slots", 94, 1e-6, "reproduced"),
    ],
)
def test_findings_recover_true_effects(paper_run, prefix, value, tolerance, verdict):
    finding = evaluate_claim(find_claim(prefix), *split(paper_run.samples))
    assert finding.value == pytest.approx(value, abs=tolerance)
    assert find_claim(prefix).get_verdict(finding) == verdict


def test_paper_experiment_covers_every_claim(paper_run):
    (testbed,) = split(paper_run.samples)
    verdicts = {claim.get_verdict(evaluate_claim(claim, testbed)) for claim in load_claims().claims}
    assert verdicts.isdisjoint({"not measured", "incomplete"})


def test_single_workload_decides_no_suite_claim(synthetic):
    (testbed,) = split(synthetic.make_matrix(["lmbench.read"]))
    verdicts = {claim.get_verdict(evaluate_claim(claim, testbed)) for claim in load_claims().claims}
    assert verdicts == {"not measured", "incomplete"}


@pytest.mark.parametrize(
    ("published", "bound", "low", "high", "verdict"),
    [
        (9, "about", 7, 13, "reproduced"),
        (9, "about", -0.2, 0.2, "smaller"),
        (0, "about", -5, 5, "inconclusive"),
        (9, "about", 1, 5, "smaller"),
        (9, "about", 14, 15, "larger"),
        (9, "about", -3, -1, "opposite"),
        (9, "about", 5, 9, "inconclusive"),
        (0, "about", -0.5, 0.5, "reproduced"),
        (0, "about", -3, -2, "smaller"),
        (3, "at most", -2, -1, "reproduced"),
        (3, "at most", 2, 4, "inconclusive"),
        (3, "at most", 4, 5, "larger"),
        (50, "at least", 30, 40, "smaller"),
    ],
)
def test_verdict_follows_rule(published, bound, low, high, verdict):
    claim = Claim(text="", published_value=published, bound=bound)
    assert claim.get_verdict(Finding((low + high) / 2, low, high, "")) == verdict


def test_finding_without_interval_is_compared_as_point():
    assert (
        find_claim("A retpoline costs").get_verdict(Finding(60, math.nan, math.nan, ""))
        == "reproduced"
    )


def test_promotion_curves_cover_one_to_seven(paper_run):
    (testbed,) = split(paper_run.samples)
    hits, shares = (
        compute_curves(testbed).query("workload == 'nginx'").set_index("x")["mean"].to_dict()
        for compute_curves in (promotion.compute_hit_rates, promotion.compute_target_shares)
    )
    assert hits == pytest.approx({n: 0.8 + 0.02 * n for n in range(1, 8)})
    assert shares == pytest.approx({n: 0.55 + 0.05 * n for n in range(1, 8)})


def list_marks(plot):
    """Return the position of each numbered circle in `plot`, by its number."""
    texts = (text for axes in plot.figure.axes for text in axes.texts if text.get_bbox_patch())
    return {int(text.get_text()): text.get_position() for text in texts}


def test_published_values_are_marked_on_figures(paper_run):
    [testbed] = split(paper_run.samples, paper_run.info)
    plots = {plot.number: plot for plot in figures.plots([testbed])}
    marks = {number: list_marks(plot) for number, plot in plots.items()}
    for number, plot in plots.items():
        texts = [claim.text for claim in load_claims().claims if claim.figure == number]
        key = plot.figure.legends[0].get_title().get_text().replace("\xa0", " ")
        assert len(marks[number]) == len(texts)
        assert all(f"({index}) {text}." in key for index, text in enumerate(texts, 1))

    assert marks[6][1][1] == pytest.approx(100 * 15 / (4800 - 15), rel=0.01)
    assert marks[6][2][1] == pytest.approx(15)
    # ycsb-a is the fourth group, and +registration the fourth of its six bars.
    speedups = testbed.speedups.query("workload == 'ycsb-a' and params == ''").set_index("config")
    expected_height = 100 * (1.03 * (1 + speedups.loc["outline", "speedup"]) - 1)
    assert marks[8][2] == pytest.approx((3.07, expected_height))
    assert marks[9][1][1] == pytest.approx(1.05 * 250_000, rel=0.01)
    assert marks[9][2] == pytest.approx((25, 40), abs=0.01)
    assert marks[10] == {1: (1, 71), 2: (1, 82), 3: (7, 96)}
    assert marks[11][1][1] == pytest.approx(2)


def test_claim_without_all_its_workloads_is_not_marked(synthetic):
    [plot] = figures.plots(split(synthetic.make_matrix(["lmbench.read"])))
    assert list_marks(plot) == {}
