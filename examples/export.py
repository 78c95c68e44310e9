"""Write the ONNX files that the two pipelines run, from the networks in this folder.

python export.py resnet18
python export.py distilgpt2
"""

import argparse

import gpt2
import resnet18

import shapeful as sf


def main() -> None:
    parser = argparse.ArgumentParser(description="Write NAME.onnx in the current folder.")
    parser.add_argument("name", choices=["resnet18", "distilgpt2"])
    if parser.parse_args().name == "resnet18":
        sf.export(resnet18.ResNet18(resnet18.pretrained()), "resnet18.onnx")
    else:
        sf.export(gpt2.GPT2(gpt2.pretrained()), "distilgpt2.onnx")


if __name__ == "__main__":
    main()
