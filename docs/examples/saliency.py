"""Show which pixels the network of digits_cnn.py depends on, from the gradient of its input.

    python docs/examples/saliency.py [--device xla]

It trains the network if digits.safetensors is not there, and writes saliency.png.
"""

import argparse
import os

import digits_cnn
from matplotlib.figure import Figure

import arrayx as ax


def main(device="cpu"):
    if not os.path.exists("digits.safetensors"):
        digits_cnn.main(device)
    model = digits_cnn.make_model().to(device)
    model.load_state_dict(ax.load("digits.safetensors", map_location=device))
    model.eval().requires_grad_(False)

    _, held_out = digits_cnn.load_data(device)
    images, _ = next(iter(ax.data.DataLoader(held_out, batch_size=8)))
    scores, labels = model(images.requires_grad_()).topk(1)
    scores.sum().backward()
    saliency = images.grad.abs()[:, 0]

    figure = Figure(figsize=(10, 3), layout="constrained")
    columns = figure.subplots(2, len(images), subplot_kw={"xticks": [], "yticks": []}).T
    for (above, below), image, heat, label in zip(columns, images.detach(), saliency, labels):
        above.set_title(f"read as {label.item()}")
        above.imshow(image[0].numpy(), cmap="gray_r")
        below.imshow(heat.numpy(), cmap="inferno")
    figure.savefig("saliency.png")
    return saliency


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Draw saliency maps of handwritten digits.")
    parser.add_argument("--device", default="cpu")
    main(parser.parse_args().device)
