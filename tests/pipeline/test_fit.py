import collections
import dataclasses
import itertools
import json
import shutil

import filelock
import jax
import numpy as np
import PIL.Image
import pytest
from twins import vit

import sceneparse_jax as sp
from sceneparse_jax.config import override
from sceneparse_jax.data import with_fold
from sceneparse_jax.data.reading import Reader
from sceneparse_jax.features import descriptors
from sceneparse_jax.models.plan import make_plan
from sceneparse_jax.rules import broken
from sceneparse_jax.runtime import files, run
from sceneparse_jax.scorers import cells
from sceneparse_jax.scorers.decoder import batches
from sceneparse_jax.scorers.decoder.scorer import PixelScorer

pytestmark = pytest.mark.slow

SIZE = (48, 64)
NEW = sp.generate_scenes(6, seed=1, size=SIZE)


def saved(folder):
    return [(folder / name).read_bytes() for name in ("model.json", "model.safetensors", "history.jsonl")]


def test_a_model_labels_new_scenes(tiny_run):
    model = sp.load(tiny_run)
    evaluation = sp.evaluate(model, NEW)
    commonest = evaluation.confusion.sum(1).max() / evaluation.pixels
    assert evaluation.pixel_accuracy > max(0.75, commonest + 0.2)

    result = sp.parse(model, NEW.examples[0].read()[0])
    count = len(result.scores)
    assert result.labels.shape == result.regions.shape == SIZE
    assert sorted(child for merge in result.tree for child in merge.children) == list(range(2 * count - 2))
    np.testing.assert_allclose(result.scores.sum(1), 1, atol=1e-5)


def test_the_same_seed_gives_the_same_model_and_saving_keeps_it(tiny_data, tiny_run, tiny_config, tmp_path):
    model = sp.fit(sp.load_dataset(tiny_data), tiny_config)
    sp.save(model, tmp_path)
    assert (tmp_path / "model.json").read_bytes() == (tiny_run / "model.json").read_bytes()
    image = NEW.examples[0].read()[0]
    before, after = sp.parse(model, image), sp.parse(sp.load(tmp_path), image)
    np.testing.assert_array_equal(before.labels, after.labels)
    np.testing.assert_array_equal(before.scores, after.scores)
    assert before.scene == after.scene


def test_a_run_whose_disk_keeps_filling_ends_with_the_same_model(
    tiny_data, tiny_run, tiny_config, tmp_path, monkeypatch
):
    monkeypatch.setattr(run, "CHECKPOINT_SECONDS", 0)
    data, replace, writes = sp.load_dataset(tiny_data), files.os.fsync, iter(range(1, 1000))

    def fsync(descriptor):
        if next(writes) % 25 == 0:
            raise OSError(28, "No space left on device")
        replace(descriptor)

    monkeypatch.setattr(files.os, "fsync", fsync)
    failures = 0
    while not (tmp_path / "model.json").exists() and failures < 20:
        try:
            sp.fit(data, tiny_config, workdir=tmp_path)
        except OSError:
            failures += 1
    assert failures >= 3
    assert saved(tmp_path) == saved(tiny_run)
    assert any("best_fitness" in json.loads(line) for line in (tmp_path / "history.jsonl").read_text().splitlines())


def test_a_run_folder_refuses_another_run(tiny_data, tiny_run, tiny_config, tmp_path):
    folder, data = shutil.copytree(tiny_run, tmp_path / "run"), sp.load_dataset(tiny_data)
    image, mask = data.examples[0].read()
    edited = dataclasses.replace(data.examples[0], read=lambda: (image, mask[::-1]))
    for differing, changes in {
        "seed": {"config": override(tiny_config, {"seed": 1})},
        "data": {"data": data.with_examples([edited, *data.examples[1:]])},
        "rules": {"rules": [("sky", "below", "grass")]},
    }.items():
        with pytest.raises(sp.InputError, match=f"differs in.*{differing}"):
            sp.fit(**{"data": data, "config": tiny_config, "workdir": folder} | changes)
    with filelock.FileLock(folder / ".lock"), pytest.raises(sp.InputError, match="in use"):
        sp.fit(data, tiny_config, workdir=folder)
    (folder / "run.json").unlink()
    with pytest.raises(sp.InputError, match="already holds"):
        sp.fit(data, tiny_config, workdir=folder)
    assert saved(folder) == saved(tiny_run)


def test_training_never_reads_a_test_example(tiny_data, brief_config):
    def unreadable():
        pytest.fail("a test example was read")

    data = with_fold(sp.load_dataset(tiny_data), 0)
    guarded = [dataclasses.replace(e, read=unreadable, files=()) if e.split == "test" else e for e in data.examples]
    model = sp.fit(data.with_examples(guarded), brief_config)
    assert len(model.trained_on) == sum(example.split != "test" for example in data.examples) < len(data)
    assert sp.evaluate(model, data).figures["images_trained_on"] == 0


def test_a_scorer_of_cells_decodes_each_image_four_times(tiny_data, cell_config, monkeypatch):
    reads, read = collections.Counter(), Reader.__call__
    monkeypatch.setattr(Reader, "__call__", lambda self: reads.update([id(self)]) or read(self))
    sp.fit(sp.load_dataset(tiny_data, fold=0), cell_config)
    assert max(reads.values()) == 4  # for its digest, its brightness, its cells and its regions


@pytest.mark.parametrize("group", [None, "one site"])
def test_each_example_is_scored_by_a_scorer_that_never_saw_it(tiny_data, cell_config, monkeypatch, group):
    def remember(key, samples, rows, config, effort, kind):
        return cells.head.Head(*[np.unique(samples.source[rows])] * 6)

    monkeypatch.setattr(cells, "fit_scorer", remember)
    plan = make_plan(sp.load_dataset(tiny_data), cell_config)
    examples = [dataclasses.replace(example, group=group) for example in plan.train]
    attributes = {"config": cell_config, "descriptor": plan.descriptor}
    final, held_out, _ = cells.CellScorer.fit(examples, [], len(plan.classes), run.Run(), **attributes)
    assert len(final.weights.mean) == len(examples)
    assert not any(index in held_out[example.name].weights.mean for index, example in enumerate(examples))


def test_the_decoder_of_the_validation_images_never_saw_them(tiny_data, brief_config, monkeypatch):
    plan, draw = make_plan(sp.load_dataset(tiny_data), brief_config), batches.Sampler.batch
    attributes = {"config": brief_config, "descriptor": plan.descriptor}

    def weights(spoilt):
        def batch(sampler, step, images):
            drawn = draw(sampler, step, images)
            return drawn._replace(masks=0 * drawn.masks) if spoilt and max(images) >= len(plan.train) else drawn

        monkeypatch.setattr(batches.Sampler, "batch", batch)
        final, held_out, _ = PixelScorer.fit(plan.train, plan.validation, len(plan.classes), run.Run(), **attributes)
        assert held_out.keys() == {example.name for example in plan.validation}
        return [scorer.params["fine.kernel"] for scorer in (final, held_out[plan.validation[0].name])]

    (final, held_out), (spoilt_final, spoilt_held_out) = weights(False), weights(True)
    np.testing.assert_array_equal(held_out, spoilt_held_out)
    assert not np.array_equal(final, spoilt_final)


def test_no_figure_is_called_held_out_when_only_the_validation_image_has_labels(brief_config):
    (first, mask), (second, _) = (example.read() for example in NEW.examples[:2])
    data = sp.from_arrays([first, second], [mask, np.full(SIZE, -1)], NEW.classes.names, splits=["val", "train"])
    assert sp.fit(data, brief_config).figures == {}


def test_the_figures_of_training_are_those_of_evaluate(tiny_data, tiny_config, monkeypatch):
    def final_scorer_everywhere(train, validation, *arguments, **attributes):
        fitted = fit_decoder(train, [], *arguments, **attributes)
        return fitted._replace(held_out={example.name: fitted.scorer for example in validation})

    fit_decoder = PixelScorer.fit
    monkeypatch.setattr(PixelScorer, "fit", final_scorer_everywhere)
    data = sp.load_dataset(tiny_data)
    # With the sky painted as water, sky is a class that is predicted and never true.
    image, mask = data.examples[0].read()
    odd = dataclasses.replace(data.examples[0], split="val", read=lambda: (image, np.where(mask == 0, 3, mask)))
    data = data.with_examples([odd, *data.examples[1:]])
    model = sp.fit(data, tiny_config)
    evaluation, stages = sp.evaluate(model, data), model.figures["stages"]
    assert evaluation.accuracies[0] is None and evaluation.ious[0] == 0
    assert stages["search"] == pytest.approx(evaluation.summary())
    assert stages["swarm"]["mean_iou"] == pytest.approx(evaluation.stages["leaves"].mean_iou)


@pytest.mark.parametrize("setting", ["scorer.learning_rate", "gradient.learning_rate"])
def test_a_diverged_run_is_an_error_and_leaves_the_folder_free(tiny_data, brief_config, tmp_path, setting):
    with pytest.raises(sp.InputError, match=f"diverged. Lower {setting}"):
        sp.fit(sp.load_dataset(tiny_data), override(brief_config, {setting: 1000}), workdir=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_training_that_changes_nothing_says_so(tiny_data, tiny_config, caplog):
    still = {"scorer.learning_rate": 0, "gradient.learning_rate": 0, "pso.spread": 0}
    model = sp.fit(sp.load_dataset(tiny_data), override(tiny_config, still))
    assert "No trainer improved" in caplog.text and "commonest class" in caplog.text
    assert model.figures["network_learned"] is model.figures["beats_commonest_class"] is False


@pytest.mark.parametrize("shape", [(1, 1), (700, 933)])
def test_any_size_is_labelled_at_its_own_size_within_the_rules(tiny_run, shape):
    upside_down = NEW.examples[0].read()[0][::-1]
    image = upside_down[np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, SIZE, strict=True)))]
    model, rule = sp.load(tiny_run), sp.rules.Rule("sky", "below", "grass")
    labels = sp.parse(model, image, rules=[rule]).labels
    assert labels.shape == shape
    assert not broken(labels, [rule], model.classes.names)


def test_fifty_image_sizes_trace_each_kernel_a_few_times(tiny_run):
    model, picture, traces = sp.load(tiny_run), PIL.Image.fromarray(NEW.examples[0].read()[0]), collections.Counter()

    def count(event, seconds, fun_name="", **_):
        traces[fun_name] += event.endswith("jaxpr_to_mlir_module_duration")

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(count)
    try:
        for width, height in itertools.product(range(64, 94, 3), range(48, 68, 4)):
            sp.parse(model, picture.resize((width, height)))
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
    traces["jit(_weights)"] //= 8  # one program for each pass of the filter
    assert traces["jit(predict)"] and max(traces.values()) <= 3, traces


@pytest.mark.parametrize("count", [1, 5])
def test_one_class_a_missing_class_and_an_unknown_mask(brief_config, count):
    images = [example.read()[0] for example in NEW.examples[:count]]
    masks = [np.full(SIZE, 255 if index == 1 else 1, np.uint8) for index in range(count)]
    model = sp.fit(sp.from_arrays(images, masks, NEW.classes.names, unknown=255), brief_config)
    result = sp.parse(model, images[0])
    assert (result.labels == 1).all()
    assert np.isfinite(result.scores).all()


def test_pretrained_features_from_a_folder_in_tiles(tiny_data, tiny_config, tmp_path):
    backbone = vit.write_checkpoint(tmp_path / "weights")
    changes = {"features.kind": "dinov2", "features.backbone": str(backbone), "image.tile": 40, "scorer.noise": 0.1}
    model = sp.fit(sp.load_dataset(tiny_data), override(tiny_config, changes))
    assert sp.evaluate(model, NEW).pixel_accuracy > 0.6

    vit.write_checkpoint(backbone, seed=1)
    descriptors._backbone.cache_clear()
    with pytest.raises(sp.InputError, match="other weights"):
        sp.parse(model, NEW.examples[0].read()[0][::-1])


def test_data_that_cannot_train_leaves_the_folder_free(tiny_config, tmp_path):
    data = sp.from_arrays([NEW.examples[0].read()[0]], [np.zeros(SIZE, np.uint8)], NEW.classes.names)
    unknown = dataclasses.replace(data.examples[0], read=lambda: (NEW.examples[0].read()[0], np.full(SIZE, -1, "i2")))
    with pytest.raises(sp.InputError, match="unknown"):
        sp.fit(data.with_examples([unknown]), tiny_config, workdir=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}
