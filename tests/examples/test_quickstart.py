import re


def test_the_program_is_printed_and_the_loss_falls(capsys):
    import quickstart

    quickstart.main()
    printed = capsys.readouterr().out
    assert printed.startswith("program @loss(")
    losses = [float(loss) for loss in re.findall(r"^step .*: loss (\S+)$", printed, re.M)]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.01 * losses[0]
    assert float(re.search(r"on NumPy: loss (\S+)", printed)[1]) < 0.01 * losses[0]
    assert "is refused: axis 0 of input 'y'" in printed
