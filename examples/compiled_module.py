"""The contact-map module of problems/contact_map_head.py, unchanged, compiled into one kernel."""

import torch
from problems.contact_map_head import Model

import despina

device = "cuda" if torch.cuda.is_available() else "cpu"
N = 64 if device == "cuda" else 12

model = Model(pair_dim=64).to(device)
pair = torch.randn(4, N, N, 64, device=device)

fast = torch.compile(model, backend="despina")

with torch.no_grad():
    with despina.observe_launches() as launches:
        contacts = fast(pair)
    torch.testing.assert_close(contacts, model(pair))
    (launch,) = launches
    print(launch.function.src)
    if device == "cuda":
        for name, call in {"eager": model, "despina": fast}.items():
            print(f"{name}: {1e3 * despina.testing.do_bench(lambda call=call: call(pair)):.1f} µs")
