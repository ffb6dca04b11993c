# With no DATA, train.py takes the 300 news stories that the extra `demo` brings.
topics: 10
