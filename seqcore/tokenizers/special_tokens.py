"""The ids that every vocabulary starts with."""

PAD, BOS, EOS, UNK = range(4)
SPECIAL_TOKENS = ("<pad>", "<bos>", "<eos>", "<unk>")
# Stands for a hidden token in a masked model's input. It is in no vocabulary.
BLANK = -1
