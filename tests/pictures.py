"""Generated pictures, and tiny models with random weights that stand for pretrained ones."""

import io
import json

import numpy as np
from PIL import Image

from tests.trainers import need_framework

COLOURS = {"red": (200, 60, 60), "blue": (60, 60, 200)}
WORDS = {"billing": ["refund", "charge", "invoice", "fee"], "login": ["password", "locked", "reset", "code"]}
FILLERS = ["my", "the", "please", "help", "today", "again", "with", "about", "account", "need"]


def picture(label="red", seed=0, size=(48, 40)):
    """Smooth blotches of its own over its class's colour."""
    blotches = np.random.default_rng(seed).normal(COLOURS[label], 30, (5, 6, 3)).clip(0, 255)
    return Image.fromarray(blotches.astype(np.uint8)).resize(size)


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write_classes(folder, seeds, change=lambda image: image, **options):
    """A folder for each class."""
    for seed in seeds:
        label = list(COLOURS)[seed % 2]
        (folder / label).mkdir(parents=True, exist_ok=True)
        change(picture(label, seed)).save(folder / label / f"{seed:04}.png", **options)
    return folder


def questions(count):
    random = np.random.default_rng(0)
    topics = random.choice(list(WORDS), count)
    words = ([*random.choice(FILLERS, 5), *random.choice(WORDS[each], 2)] for each in topics)
    return {"question": [" ".join(random.permutation(each)) for each in words], "topic": topics}


def _tiny():
    need_framework("pytorch")
    import torch

    torch.manual_seed(0)
    return {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_image_model(folder):
    sizes = _tiny()
    from transformers import Dinov2Config, Dinov2Model

    model = Dinov2Model(Dinov2Config(**sizes, image_size=32, patch_size=8))
    # As in real ones, a feature is all but dead.
    model.layernorm.weight.data[0] = 1e-30
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": {"shortest_edge": 32}}))


def write_text_model(folder):
    sizes = _tiny()
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *np.ravel([*WORDS.values()]).tolist()]
    BertModel(BertConfig(**sizes, vocab_size=len(words), intermediate_size=32)).save_pretrained(folder)
    BertTokenizer(vocab={word: number for number, word in enumerate(words)}).save_pretrained(folder)
