# python train.py DATA --config configs/gamma-poisson.yaml
model: gamma-poisson
topics: 50
