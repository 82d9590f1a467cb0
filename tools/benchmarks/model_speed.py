"""Learning, saving, loading, predicting and starting up, through Python and through the commands."""

from inputs import Size
from measuring import Table, timed, timed_command

from vidcl import Learner
from vidcl.features.cache import DiskCache


def run(table: Table, size: Size) -> None:
    settings = {"model.pretrained": False} | ({"model.size": 56} if size.name == "small" else {})
    train, folder = size.videos / "train", size.folder / "model"
    files = sorted(size.videos.glob("test/*/*.mp4"))
    learner = Learner("learn_light", settings)
    with timed() as timing:
        clips = learner.learn(train).clips
    table.add(f"learn {clips} clips, Python", size.name, timing)
    DiskCache.from_environment().clear()
    words = ["--config=learn_light", *(f"{key}={value}" for key, value in settings.items())]
    table.add(f"learn {clips} clips, command", size.name, timed_command("learn", size.folder / "other", train, *words))
    with timed() as timing:
        learner.save(folder)
    table.add("save", size.name, timing)
    with timed() as timing:
        learner = Learner.load(folder)
    table.add("load", size.name, timing)
    learner.predict(files[0])
    with timed() as warm:
        learner.predict(files[1])
    table.add("predict a file, Python", size.name, warm)
    timing = timed_command("predict", folder, files[1])
    table.add("predict a file, command", size.name, timing, f"{timing.seconds - warm.seconds:.1f} s of start-up")
    table.add(f"evaluate {len(files)} files, command", size.name, timed_command("evaluate", folder, size.videos))
    table.add("vidcl --help", size.name, timed_command("--help"))
