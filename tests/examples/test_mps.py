def test_the_energy_falls_to_the_ground_state_and_the_ranks_follow_the_data():
    import mps

    energy, ranks = mps.main()
    assert 0 <= energy - mps.ground_energy(30) < 0.01
    assert len(set(ranks[3:-3])) > 1
