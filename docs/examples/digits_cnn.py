"""Train a small convolutional network on scikit-learn's handwritten digits.

    python docs/examples/digits_cnn.py [--device xla]

It writes digits.safetensors, and logs for `tensorboard --logdir runs`.
"""

import argparse

from sklearn.datasets import load_digits
from tqdm import trange

import arrayx as ax
from arrayx import nn
from arrayx.data import DataLoader, TensorDataset, random_split
from arrayx.tensorboard import SummaryWriter


def make_model():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(32 * 4 * 4, 10),
    )


def load_data(device):
    """The training and the held-out images, with their labels."""
    digits = load_digits()
    images = ax.tensor(digits.images / 16, dtype=ax.float32, device=device).unsqueeze(1)
    dataset = TensorDataset(images, ax.tensor(digits.target, device=device))
    return random_split(dataset, [0.75, 0.25], generator=ax.Generator().manual_seed(0))


@ax.no_grad()
def accuracy(model, dataset):
    model.eval()
    right = sum((model(x).argmax(dim=1) == y).sum() for x, y in DataLoader(dataset, batch_size=512))
    return right.item() / len(dataset)


def main(device="cpu", epochs=8):
    ax.manual_seed(0)
    train, held_out = load_data(device)
    loader = DataLoader(train, batch_size=64, shuffle=True, drop_last=True)
    model = make_model().to(device)
    optimizer = ax.optim.AdamW(model.parameters(), lr=0.01)
    schedule = ax.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=epochs)

    with SummaryWriter("runs/digits") as writer:
        writer.add_image("first digit", train[0][0])
        for epoch in (bar := trange(epochs, unit="epoch")):
            model.train()
            for x, y in loader:
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(x), y)
                loss.backward()
                optimizer.step()
            schedule.step()
            score = accuracy(model, held_out)
            bar.set_postfix(accuracy=f"{score:.1%}")
            writer.add_scalar("loss", loss, epoch)
            writer.add_scalar("held-out accuracy", score, epoch)
            writer.add_histogram("last weights", model[-1].weight, epoch)

    ax.save(model.state_dict(), "digits.safetensors")
    print(f"{score:.1%} of {len(held_out)} held-out images are right")
    return score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a small network on handwritten digits.")
    parser.add_argument("--device", default="cpu")
    main(parser.parse_args().device)
