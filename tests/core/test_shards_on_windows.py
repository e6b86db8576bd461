"""submitit's jobs need a signal that Windows lacks."""

from support.videos import moving_frames, write_video

from streamav_utils.cli import main


def test_shards_are_refused_where_there_is_no_sigusr2(tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "videos/mine/a.mp4", moving_frames(2))
    (tmp_path / "two.yaml").write_text("{executor: local, shards: 2}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("signal.SIGUSR2")
    command = "score videos --profile laptop --metrics Black --interval 2 --out results --cluster two.yaml"
    assert main(command.split()) == 2
    assert "shards need Linux or macOS" in capsys.readouterr().err
    assert not (tmp_path / "results/logs").exists()
