"""What every package uses: errors, files, alphabets and words, limits and budgets."""
