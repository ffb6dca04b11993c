# A large corpus on a GPU. Count it once, and then train on the store:
#   torchtopics prepare DATA --out STORE
#   python train.py STORE --config configs/large-gpu.yaml
device: cuda
topics: 200
