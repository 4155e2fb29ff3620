"""Use model folders as a newcomer would, with whichever `transformers` is on the path.

Reads {folder: {"words": […], …}} from standard input, and prints what happened as JSON. It does not
import Tallyformer.
"""

import json
import shutil
import sys

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline


def observe(folder, words, resave=None, piped=False, negligible=0):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder)
    names = tokenizer.convert_ids_to_tokens

    def likely(logits):
        rows = logits.softmax(-1) > negligible
        return [sorted(names(row.nonzero().flatten().tolist())) for row in rows]

    def batch(side):
        return tokenizer(words, padding=True, padding_side=side, return_tensors="pt")

    torch.manual_seed(0)
    left = batch("left")
    rows = model.generate(**left, max_new_tokens=12)[:, left.input_ids.shape[1] :]
    seen = {
        "alone": likely(model(**tokenizer(words[-1], return_tensors="pt")).logits[0]),
        "left": [likely(logits) for logits in model(**left).logits],
        "right": [likely(logits) for logits in model(**batch("right")).logits],
        "generated": [names(row.tolist()) for row in rows],
        "decoded": tokenizer.decode(tokenizer.convert_tokens_to_ids("<accept>")),
        "dtype": str(model.dtype).removeprefix("torch."),
    }
    if piped:
        generator = pipeline("text-generation", model=folder)
        seen["piped"] = [generator(word)[0]["generated_text"] for word in words]
    if resave:
        shutil.copytree(folder, resave)
        model.save_pretrained(resave)
        tokenizer.save_pretrained(resave)
    return seen


if __name__ == "__main__":
    with torch.no_grad():
        results = {folder: observe(folder, **job) for folder, job in json.load(sys.stdin).items()}
    json.dump({"version": transformers.__version__, "results": results}, sys.stdout)
