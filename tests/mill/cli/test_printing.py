from seqmill.cli.main import parse
from workspace import numbered_pairs


def test_the_demo_takes_overrides_with_or_without_a_folder():
    for words, folder in ((["seed=2"], "seqmill-demo"), (["here", "seed=2"], "here")):
        options = parse(["demo", *words])
        assert (options.folder, options.overrides) == (folder, ["seed=2"])


def test_show_prints_plain_columns_and_takes_overrides_anywhere(space):
    space.write("a.tsv", "A b.\t[red]c\nlonely\nd\te\n")
    space.job("a.tsv")

    def shown(*arguments):
        return space.command("show", space.job_file, *arguments).out.replace(f"{space.folder}/", "")

    assert shown("clean.lowercase=true", "rows", "--limit", 1) == "a.tsv:1\ta b.\t[red]c\n"
    assert shown("dropped", "--limit", 1, "seed=2") == "a.tsv:2\tmalformed\tlonely\t\n"
    assert shown("vocab").startswith("0\t<pad>\t0\n")
    assert shown("ngrams", "--order", 2, "--side", 1).startswith("<bos> [red]c\t1\n")


def test_show_refuses_a_side_order_or_split_that_is_not_there(space):
    space.write("a.tsv", numbered_pairs(3))
    space.job("a.tsv")
    for view, flag, value in (
        ("vocab", "--side", 2),
        ("ngrams", "--order", 4),
        ("rows", "--split", "x"),
    ):
        outcome = space.command("show", space.job_file, view, flag, value)
        assert outcome.status == 2
        assert flag in outcome.err


def test_the_summary_and_the_plan_for_people(trained):
    space, result = trained
    summary = space.command("run", space.job_file).out
    assert f"{result['metrics']['valid.bleu']:.2f}" in summary
    assert "seqmill translate models:/test/1" in summary
    plan = space.command("plan", space.job_file, "model.dim=16").out
    assert "model.dim was 48, is 16" in plan
