"""Times `expert_linear` on the shapes of real mixtures of experts, with a cold L2 cache."""

import gguf_kernels
import measuring
import torch

# Experts, outputs and inputs; then the experts per token.
MODELS = {
    "Mixtral 8x7B": ((8, 14336, 4096), 2),
    "Qwen3 30B-A3B": ((128, 768, 2048), 8),
    "Qwen3-Next": ((512, 512, 2048), 10),
}
TOKENS = (1, 8, 128, 512)


def measure(shape, per_token):
    raw = measuring.packed_weight("Q4_K", (shape[0] * shape[1], shape[2]))
    weights = measuring.on_gpu(raw, measuring.copies_for(raw))
    for tokens in TOKENS:
        x = torch.randn(tokens, shape[2], device="cuda").bfloat16()
        ids = torch.rand(tokens, shape[0], device="cuda").topk(per_token).indices
        yield measuring.time_calls(
            lambda w, x=x, ids=ids: gguf_kernels.expert_linear(w, "Q4_K", shape, x, ids),
            weights,
            24,
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}: microseconds in Q4_K, at {TOKENS} tokens")
    for name, model in MODELS.items():
        print(f"| {name} |", " | ".join(f"{time:.1f}" for time in measure(*model)), "|")
