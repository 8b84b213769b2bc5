from setuptools import setup
setup(name="work", version="1", py_modules=["work"])
