copy_matching(${PROJECT_BINARY_DIR}/lib/redraft/python __main__.py redraft/*.py redraft/py.typed)
