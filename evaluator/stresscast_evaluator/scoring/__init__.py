"""From forecasts and truth to scores at each lead."""
