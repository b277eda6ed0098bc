"""Time a Llama that exceeds the budget, offloaded by us, Accelerate, Diffusers and by hand."""

import argparse
import gc
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import accelerate
import torch
import transformers
from diffusers.hooks import apply_group_offloading
from measure import RESULTS, Json, Link, save, seconds

import cuda_prefetch as pf

CONFIG = transformers.LlamaConfig(num_hidden_layers=14, use_cache=False)
TOKENS = (1, 4096)
SLOTS = 3


def build() -> Any:
    """Make the model, in bf16."""
    return transformers.AutoModelForCausalLM.from_config(CONFIG, dtype=torch.bfloat16).eval()


def by_accelerate(model: Any, budget: int) -> None:
    """Use its `device_map`."""
    limits, whole = {0: budget, "cpu": 1 << 40}, ["LlamaDecoderLayer"]
    places = accelerate.infer_auto_device_map(model, limits, no_split_module_classes=whole)
    accelerate.dispatch_model(model, places, main_device=0)


def by_diffusers(model: Any, budget: int) -> None:
    """Use its group offloading, with a stream. It takes no budget, and streams every layer."""
    apply_group_offloading(
        model, torch.device("cuda"), offload_type="leaf_level", use_stream=True, record_stream=True
    )


def by_hand(model: Any, budget: int) -> None:
    """Keep most matrices resident, and stream evenly spaced ones through three slots."""
    layers = [it for it in model.model.layers.modules() if isinstance(it, torch.nn.Linear)]
    largest = max(it.weight.nbytes for it in layers)
    excess = sum(it.nbytes for it in model.parameters()) - budget + SLOTS * largest
    share, owed, streamed = excess / sum(it.weight.nbytes for it in layers), 0.0, []
    for layer in layers:
        if (owed := owed + share * layer.weight.nbytes) > 0:
            owed -= layer.weight.nbytes
            streamed.append((layer, layer.weight.data.pin_memory()))
            layer.weight.data = torch.empty(0, dtype=torch.bfloat16)
    model.cuda()
    slots = torch.empty(SLOTS, largest // 2, dtype=torch.bfloat16, device="cuda")
    copies, arrivals, turn = torch.cuda.Stream(), [], 0

    def load_next(*_: object) -> None:
        nonlocal turn
        values = streamed[turn % len(streamed)][1]
        copies.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(copies):
            slot = slots[turn % SLOTS, : values.numel()].view(values.shape)
            arrivals.append((slot.copy_(values, non_blocking=True), copies.record_event()))
        turn += 1

    def take(layer: Any, _: object) -> None:
        layer.weight.data, arrival = arrivals.pop(0)
        arrival.wait()

    for layer, _ in streamed:
        layer.register_forward_pre_hook(take)
        layer.register_forward_hook(load_next)
    for _ in range(SLOTS):
        load_next()


def by_prefetch(model: Any, budget: int, compression: Any = "auto") -> None:
    """Use `offload`."""
    pf.configure(device="gpu", budget=budget, compression=compression)
    pf.torch.offload(model)


# Each has its passes that do not count, and those that do.
CONTENDERS: dict[str, tuple[Callable[[Any, int], None], int, int]] = {
    "prefetch": (by_prefetch, 4, 9),
    "uncompressed": (lambda model, budget: by_prefetch(model, budget, "off"), 4, 9),
    "by_hand": (by_hand, 2, 9),
    "accelerate": (by_accelerate, 1, 3),
    "diffusers": (by_diffusers, 2, 3),
}


class Race:
    """The resident model, and its answers."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.resident = build()
        self.weights = {name: it.cpu() for name, it in self.resident.state_dict().items()}
        self.size = sum(it.nbytes for it in self.weights.values())
        self.inputs = {n: torch.randint(CONFIG.vocab_size, (1, n), device="cuda") for n in TOKENS}
        self.logits = {n: self.resident(it).logits for n, it in self.inputs.items()}

    def on_host(self) -> Any:
        """Make another model with the same weights."""
        with pf.torch.empty_weights():
            model = build()
        model.load_state_dict(self.weights, assign=True)
        # The CPU rounds the rotary frequencies differently.
        for name, buffer in model.named_buffers():
            buffer.copy_(self.resident.get_buffer(name))
        return model

    def time(self, model: Any, tokens: int) -> float:
        """Time one pass, and check its logits bit for bit."""
        outputs = []
        taken = seconds(lambda: outputs.append(model(self.inputs[tokens]).logits))
        assert torch.equal(outputs[0], self.logits[tokens])
        return taken

    def run(self, name: str, budget: int) -> Json:
        """Time a contender, and find the most device memory that it has in use."""
        prepare, early, counted = CONTENDERS[name]
        gc.collect()
        torch.cuda.empty_cache()
        others, model, results = torch.cuda.memory_allocated(), self.on_host(), {}
        prepare(model, budget)
        for tokens in TOKENS:
            torch.cuda.reset_peak_memory_stats()
            passes = [self.time(model, tokens) for _ in range(early + counted)]
            ours = pf.stats().pool_peak_used_bytes if name in ("prefetch", "uncompressed") else 0
            results[str(tokens)] = {
                "pass_seconds": passes,
                "seconds": statistics.median(passes[early:]),
                "peak_bytes": torch.cuda.max_memory_allocated() - others + (ours or 0),
            }
        return results

    def fitting(self) -> Json:
        """Time the resident model and one that is offloaded but fits, in turns."""
        by_prefetch(model := self.on_host(), 2 * self.size)
        results = {}
        for tokens, count in zip(TOKENS, (60, 12), strict=True):
            turns = [[self.time(it, tokens) for it in (self.resident, model)] for _ in range(count)]
            medians = map(statistics.median, zip(*turns[2:], strict=True))
            results[str(tokens)] = dict(zip(("resident", "prefetch"), medians, strict=True))
        return results


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the JSON")
    parser.add_argument("--ratios", type=float, nargs="+", default=[1.5, 2.0, 1.3])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    race, link = Race(), Link()
    results: Json = {"bytes": race.size, "fitting": race.fitting(), "ratios": {}}
    print(results, flush=True)
    for ratio in arguments.ratios:
        entries = results["ratios"][str(ratio)] = {}
        for name in arguments.contenders:
            if name == "diffusers" and ratio != arguments.ratios[0]:
                continue
            link.sample()
            entries[name] = race.run(name, int(race.size / ratio))
            for tokens, it in entries[name].items():
                passes = [round(1e3 * taken) for taken in it["pass_seconds"]]
                print(ratio, name, tokens, passes, f"{it['peak_bytes'] / 1e9:.2f} GB", flush=True)
            save(arguments.out, "python_model", results | {"link_rate": link.rate})


if __name__ == "__main__":
    main()
