"""Synthesis of recursive programs over lists, trees and numbers, from examples."""
