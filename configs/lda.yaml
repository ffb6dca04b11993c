# python train.py DATA --config configs/lda.yaml
topics: 50
