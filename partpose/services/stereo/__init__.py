"""Recognition in stereo pairs, from edges (Coupe, Thacker and Bromiley, and beyond)."""
