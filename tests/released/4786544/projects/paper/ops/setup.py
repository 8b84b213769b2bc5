from setuptools import setup
setup(name="ops", version="1", py_modules=["ops"])
