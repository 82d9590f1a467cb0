# With a memory of 1000 or 2000 the paper uses train.lr=0.05.
base: cifar100_er.yaml
method: star
