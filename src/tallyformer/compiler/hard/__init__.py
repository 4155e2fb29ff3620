"""LTL[#,+] as a transformer with average-hard attention, in exact rational numbers."""
