from tidemill.spec.editions import code_hash


def test_a_script_that_cannot_be_read_is_no_part_of_the_code(tmp_path):
    empty = code_hash(tmp_path)
    (tmp_path / "tasks.py").write_text("")
    before = code_hash(tmp_path)
    (tmp_path / "loop.sh").symlink_to("loop.sh")
    assert code_hash(tmp_path) == before != empty
