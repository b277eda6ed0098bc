"""`offload`, against the resident model. On the simulator, PyTorch's CPU build will do."""

import copy
import gc
import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from rig import BUDGET, DEVICE, MIB, on_gpu, run, spill_all

import cuda_prefetch as pf

torch = pytest.importorskip("torch")
nn = torch.nn
PLACE = "cuda" if DEVICE == "gpu" else "cpu"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def layers(count=24, width=256):
    return nn.Sequential(*[nn.Sequential(nn.Linear(width, width), nn.Tanh()) for _ in range(count)])


def both(model):
    return copy.deepcopy(model.eval()).to(PLACE), pf.torch.offload(model)


class Backwards(nn.Module):
    """Calls its layers in reverse, uses a child's weight itself, and is given a view of another."""

    class Positions(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.randn(512, 256))

        def forward(self, rows):
            return self.table[:rows]

    def __init__(self):
        super().__init__()
        self.layers, self.positions = nn.ModuleList(layers()), self.Positions()
        self.scales = nn.ParameterList([torch.randn(256)])
        self.register_buffer("mixing", torch.randn(1024, 256))

    def forward(self, x):
        positions = self.positions(len(x))
        for layer in reversed(self.layers):
            x = layer(x) @ self.layers[3][0].weight.T
        return (x + positions * self.scales[0]) @ self.mixing.T


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.ModuleList(nn.LSTM(128, 128) for _ in range(12))

    def forward(self, x):
        for step in self.steps:
            x = step(x)[0]
        return x


class Experts(nn.Module):
    """Has two weights, which fit the budget only one at a time."""

    def __init__(self):
        super().__init__()
        self.up, self.down = (nn.Parameter(torch.randn(10, 256, 256)) for _ in range(2))

    def forward(self, x):
        return x @ self.up[3] @ self.down[3]


def convolutions():
    stages = [nn.Sequential(nn.Conv2d(96, 96, 3, padding=1), nn.BatchNorm2d(96)) for _ in range(20)]
    return nn.Sequential(*stages).to(memory_format=torch.channels_last)


def encoder():
    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    return nn.TransformerEncoder(layer, 8)


@pytest.mark.filterwarnings("ignore:RNN module weights")
@pytest.mark.parametrize("budget", [BUDGET, 16 * BUDGET])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (layers, (3, 256)),
        (lambda: layers(48).bfloat16(), (3, 256)),
        (Backwards, (5, 256)),
        (Recurrent, (4, 2, 128)),
        (Experts, (3, 256)),
        (convolutions, (1, 96, 6, 6)),
        (encoder, (2, 5, 128)),
    ],
)
def test_results_equal_the_resident_models_bit_for_bit(make, shape, budget):
    pf.configure(budget=budget)
    resident, model = both(make())
    for mode in (torch.no_grad, torch.inference_mode, torch.no_grad):
        x = torch.randn(shape, device=PLACE, dtype=next(model.parameters()).dtype)
        with mode():
            assert torch.equal(model(x), resident(x))
    assert pf.stats().peak_device_bytes <= budget
    pf.make_room("100%")
    assert pf.stats().device_bytes == 0


def test_later_passes_load_little_more_than_the_excess():
    pf.configure(compression="off")
    model, x = pf.torch.offload(layers(96, 128)), torch.ones(128, device=PLACE)
    for _ in range(5):
        before = pf.stats().to_device_bytes
        model(x)
    assert 2 * MIB <= pf.stats().to_device_bytes - before <= 3 * MIB
    assert pf.stats().to_host_bytes == 0


def test_the_weights_that_cross_the_link_end_up_evenly_spaced():
    pf.configure(device=DEVICE, budget=6 * MIB, compression="off")
    resident, model = both(layers(32))
    x = torch.randn(4, 256, device=PLACE)
    for _ in range(6):
        assert torch.equal(model(x), resident(x))
    away = [layer[0].weight.array.tier != "device" for layer in model]
    assert all(1 <= sum(away[at : at + 8]) <= 4 for at in range(0, 32, 8)), away


def test_a_model_that_fits_makes_way_for_other_arrays():
    resident, model = both(layers(12))
    x = torch.randn(2, 256, device=PLACE)
    assert torch.equal(model(x), resident(x))
    pf.zeros(BUDGET, "uint8").data_prefetch(0)
    spill_all()
    assert torch.equal(model(x), resident(x))


def test_asking_for_gradients_is_a_clear_error():
    model = pf.torch.offload(layers())
    with pytest.raises(RuntimeError, match="for inference"):
        model(torch.ones(256, device=PLACE)).mul_(2).sum().backward()
    with pytest.raises(RuntimeError, match="for inference"):
        model.requires_grad_(True)
    with pytest.raises(RuntimeError, match="for inference"):
        model[0][0].weight.requires_grad = True


def test_parts_of_a_model_run_without_autograd_too():
    resident, model = both(layers())
    found = x = torch.ones(256, device=PLACE, requires_grad=True)
    for layer in model:
        found = layer(found)
    assert torch.equal(found, resident(x))
    with pytest.raises(RuntimeError, match="for inference"):
        found.sum().backward()


def test_weights_can_be_inspected_saved_and_loaded():
    resident, model = both(layers())
    weight = model[0][0].weight
    assert isinstance(weight, nn.Parameter)
    assert (weight.shape, weight.device.type) == ((256, 256), PLACE)
    assert model.to(PLACE)[0][0].weight is weight
    assert weight.cpu().numpy().tolist() == resident[0][0].weight.tolist()
    torch.save(model.state_dict(), file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()))
    assert all(torch.equal(saved[name], it.cpu()) for name, it in resident.state_dict().items())

    other, x = layers().to(PLACE), torch.ones(256, device=PLACE)
    model.load_state_dict(other.state_dict())
    spill_all()
    assert torch.equal(model(x), other(x))
    with pytest.raises(TypeError, match="state_dict"):
        copy.deepcopy(model)
    with pytest.raises(ValueError, match="already"):
        pf.torch.offload(model)


def test_a_weight_has_views_in_inference_mode():
    resident, model = both(nn.Linear(4, 4))
    with torch.inference_mode():
        assert torch.equal(model.weight.t()[1], resident.weight.t()[1])
        assert torch.equal(model.state_dict()["bias"], resident.bias)


def test_an_address_of_a_childs_weight_lasts_while_the_module_runs():
    class Fused(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = layers()

        def forward(self):
            address = self.inner[0][0].weight.data_ptr()
            spill_all()
            return address, self.inner[0][0].weight.data_ptr()

    model = pf.torch.offload(Fused())
    assert len(set(model())) == 1
    with pytest.raises(RuntimeError, match="only while"):
        model.inner[0][0].weight.data_ptr()


def test_ctrl_c_in_a_block_leaves_the_model_whole():
    resident, model = both(layers())
    x, forward = torch.ones(256, device=PLACE), model[5][0].forward

    def interrupt(x):
        raise KeyboardInterrupt

    forward._forward, original = interrupt, forward._forward
    with pytest.raises(KeyboardInterrupt):
        model(x)
    forward._forward = original
    assert torch.is_grad_enabled()
    assert all(isinstance(it, pf.torch.OffloadedTensor) for it in model.parameters())
    assert torch.equal(model(x), resident(x))


@pytest.mark.parametrize("count", [8, 24])
def test_threads_share_a_model(count):
    resident, model = both(layers(count))
    inputs, start = torch.randn(3, 4, 256, device=PLACE), threading.Barrier(3)
    pf.synchronize()

    def agrees(x):
        with torch.cuda.stream(torch.cuda.Stream() if DEVICE == "gpu" else None), torch.no_grad():
            start.wait()
            return all(torch.equal(model(x), resident(x)) for _ in range(5))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(agrees, inputs))


def language_model(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 128, "num_hidden_layers": 10, "num_attention_heads": 4}
    sizes |= {"vocab_size": 1000, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    sizes |= {"intermediate_size": 512, "tie_word_embeddings": True}
    config = transformers.AutoConfig.for_model(name, **sizes)
    return lambda: transformers.AutoModelForCausalLM.from_config(config).eval()


def generate(model):
    prompt = torch.tensor([[5, 6, 7]], device=model.device)
    options = {"do_sample": False, "return_dict_in_generate": True, "output_logits": True}
    return torch.stack(model.generate(prompt, max_new_tokens=4, min_new_tokens=4, **options).logits)


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_generate_with_tied_weights(name):
    resident, model = both(language_model(name)())
    assert model.get_input_embeddings().weight is model.get_output_embeddings().weight
    assert torch.equal(generate(model), generate(resident))


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_generate_from_shards_of_more_than_the_host_limit(tmp_path, name):
    pf.configure(budget=2 * MIB, host_limit=2 * MIB, spill_dir=tmp_path)
    make = language_model(name)
    resident = make()
    (resident.transformer if name == "gpt2" else resident).save_pretrained(
        tmp_path, max_shard_size="3MB"
    )
    with pf.torch.empty_weights():
        model = make()
    pf.torch.offload(model, tmp_path)
    assert torch.equal(generate(model), generate(resident.to(PLACE)))
    assert pf.stats().to_disk_bytes == 0


def test_a_checkpoint_that_does_not_suit_changes_nothing(tmp_path):
    pytest.importorskip("safetensors.torch").save_file(
        layers(2).state_dict(), tmp_path / "x.safetensors"
    )
    with pf.torch.empty_weights():
        longer, wider = layers(3), layers(2, 300)
    with pytest.raises(ValueError, match="has no tensor 2.0.weight"):
        pf.torch.offload(longer, tmp_path)
    with pytest.raises(ValueError, match="0.0.weight has no values"):
        pf.torch.offload(longer)
    assert all(it.is_meta for it in longer.parameters())
    with pytest.raises(ValueError, match=r"\(256, 256\) in the checkpoint"):
        pf.torch.offload(wider, tmp_path)


def saved(tensors, folder):
    tensors = {name: it.detach().clone() for name, it in tensors.items()}
    pytest.importorskip("safetensors.torch").save_file(tensors, folder / "model.safetensors")
    return folder


def test_tied_weights_stay_tied_unless_the_checkpoint_has_other_values_for_one(tmp_path):
    with pf.torch.empty_weights():
        model, weight = nn.ModuleList(nn.Linear(8, 8, False) for _ in range(4)), torch.ones(8, 8)
        shared = nn.Parameter(weight)
        for layer in model:
            layer.weight = shared
    other = weight.clone()
    other[-1, -1] = 2
    tensors = {"1.weight": weight, "2.weight": weight, "3.weight": other}
    pf.torch.offload(model, saved(tensors, tmp_path))
    assert model[0].weight is model[1].weight is model[2].weight
    assert [layer.weight[-1, -1].item() for layer in model] == [1, 1, 1, 2]


def test_a_buffer_that_the_model_does_not_save_is_not_read_from_a_checkpoint(tmp_path):
    model = nn.Linear(4, 4)
    model.register_buffer("frequencies", torch.tensor([0.1]), persistent=False)
    tensors = model.state_dict() | {"frequencies": model.frequencies.half()}
    pf.torch.offload(model, saved(tensors, tmp_path))
    assert model.frequencies.item() == torch.tensor(0.1).item()


def test_names_in_a_checkpoint_are_read_as_transformers_reads_them(tmp_path):
    transformers = pytest.importorskip("transformers", "5")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.BertConfig(vocab_size=100, intermediate_size=64, **sizes)
    resident, prompt = transformers.BertModel(config).eval(), torch.tensor([[5, 6]], device=PLACE)
    tensors = {
        "bert." + name.replace("LayerNorm.weight", "LayerNorm.gamma"): it
        for name, it in resident.state_dict().items()
    }
    with pf.torch.empty_weights():
        model = transformers.BertModel(config).eval()
    pf.torch.offload(model, saved(tensors, tmp_path))
    with torch.no_grad():
        assert torch.equal(model(prompt)[0], resident.to(PLACE)(prompt)[0])


def test_a_dropped_model_makes_way_for_the_next():
    pf.configure(host_limit=4 * MIB, disk_limit=0, compression="off")
    gc.disable()
    try:
        for _ in range(3):
            pf.torch.offload(layers(20))(torch.ones(256, device=PLACE))
    finally:
        gc.enable()


@on_gpu
@pytest.mark.alone
def test_the_budget_gives_way_to_growing_activations():
    run("""
        import torch
        class Hoarder(torch.nn.Linear):
            def forward(self, x):
                kept.append(torch.empty(32 << 20, dtype=torch.uint8, device="cuda"))
                __import__("time").sleep(0.01)
                return super().forward(x)

        pf.configure(budget="1GiB", compression="off")
        model = torch.nn.Sequential(*[Hoarder(2048, 2048, device="cuda") for _ in range(32)])
        x, kept = torch.ones(2048, device="cuda"), []
        expected = model(x).detach()
        pf.torch.offload(model, headroom="128MiB")
        model.extra = pf.zeros(768 << 20, "uint8")
        model.extra[: 256 << 20].will_need()
        kept.clear(); torch.cuda.empty_cache()
        pf.synchronize(); __import__("time").sleep(1.5)
        others = torch.empty(pf.make_room(0) - (700 << 20), dtype=torch.uint8, device="cuda")
        assert torch.equal(model(x), expected)
        assert pf.info().budget < 1 << 30
    """)


@on_gpu
@pytest.mark.alone
def test_the_headroom_is_free_at_once_though_evictions_leave_holes():
    run("""
        import time, torch
        class Greedy(torch.nn.Sequential):
            def forward(self, x):
                torch.empty(needed, dtype=torch.uint8, device="cuda")
                return super().forward(x)

        pf.configure(budget="1GiB", compression="off")
        model = Greedy(*[torch.nn.Linear(1000, 1000, device="cuda") for _ in range(384)])
        x, needed = torch.ones(1000, device="cuda"), 0
        expected = model(x).detach()
        pf.torch.offload(model, headroom="128MiB")
        for _ in range(5):
            model(x)
        pf.synchronize(); torch.cuda.empty_cache(); time.sleep(0.3)
        others = torch.empty(pf.make_room(0) - (20 << 20), dtype=torch.uint8, device="cuda")
        needed = 120 << 20
        for _ in range(3):
            assert torch.equal(model(x), expected)
        assert 600 << 20 < pf.info().budget < 1 << 30
    """)
