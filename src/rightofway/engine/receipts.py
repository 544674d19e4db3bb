from importlib import import_module

forget_old = import_module("rightofway.access.receipts").forget_old
